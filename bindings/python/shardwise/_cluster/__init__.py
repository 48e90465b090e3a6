"""Workers and parameter servers, and the clusters in which they run."""
