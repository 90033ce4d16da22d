"""`sdk init`: a new project, from a bundled example or around the user's files."""
