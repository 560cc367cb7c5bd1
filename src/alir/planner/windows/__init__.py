"""Time windows: tumble, hop, cumulate and session."""
