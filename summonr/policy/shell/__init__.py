"""Works out which commands a shell script would run. Nothing here judges them."""
