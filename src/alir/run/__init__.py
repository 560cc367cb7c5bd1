"""The order of work: read, plan, commit, publish; and the read-only commands."""
