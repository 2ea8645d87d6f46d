"""What users declare, and the plan that it compiles to. Nothing here touches data."""
