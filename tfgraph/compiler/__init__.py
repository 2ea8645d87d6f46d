"""From steps to a plan, and from a plan to the stages that run it. It knows no step by name."""
