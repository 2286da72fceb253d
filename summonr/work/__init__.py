"""Work that goes beyond one turn: goals, steps, checks, the judge and workflows."""
