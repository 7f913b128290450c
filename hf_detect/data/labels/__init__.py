"""Reading label columns: inferring their format and their heads, and turning their cells into training targets."""
