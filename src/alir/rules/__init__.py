"""How each kind of stage is built and follows a change. Rules write SQL for an engine; they never see a row."""
