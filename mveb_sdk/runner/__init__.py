"""From tasks to results: plan, feed, store and distribution."""
