"""Results as people read them: in the terminal, in JUnit and in HTML."""
