"""One run: the loop that joins dbt, the planner and the store, and the events it yields."""
