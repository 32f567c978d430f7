"""Reading and writing of run folders and classifier folders."""
