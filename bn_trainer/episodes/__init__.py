"""Running a policy on trials."""
