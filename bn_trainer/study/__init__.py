"""Many runs, compared: a study file, its plan, its workers, its directory and its report."""
