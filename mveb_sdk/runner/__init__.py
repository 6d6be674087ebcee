"""From tasks to results: plan, then score and write each task."""
