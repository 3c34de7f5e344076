"""Two of the workbench's jobs: "From beliefs", and "One case"."""
