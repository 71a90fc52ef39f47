"""From logit files to results, and from results to tables, plots and pages."""
