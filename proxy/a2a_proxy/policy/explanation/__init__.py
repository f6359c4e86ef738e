"""Works out each rule's verdict on a described call, and what the server would do with that call."""
