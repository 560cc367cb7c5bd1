"""From values as a database or a function gave them to a copy's columns, with nothing rounded or cut."""
