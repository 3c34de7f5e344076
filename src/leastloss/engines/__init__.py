"""Running a policy elsewhere: as SQL in a database, or on Spark."""
