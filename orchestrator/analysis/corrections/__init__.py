"""Works out how marks, pins and alerts change when values leave or enter a history."""
