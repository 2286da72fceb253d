"""All that touches the operating system: files, processes, git and the sandbox."""
