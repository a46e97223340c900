"""What users call: `Dataset`, `Store`, and one thin module for each verb."""
