"""What every run goes through: the turn, its context, its budget and its stream of events."""
