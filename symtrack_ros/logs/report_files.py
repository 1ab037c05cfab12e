"""The files of an evaluation, and how each is told from another program's file of that name."""

REPORT_SIGNATURES = {
    "metrics.json": rb'"position_rmse_m": ',
    "report.html": rb"<title>(Flight report|\d+ flights compared): ",
}
