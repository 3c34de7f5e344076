"""The form for one case, which `serve` shows at / and the workbench under "One case"."""
