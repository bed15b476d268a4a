"""What a history or a job comes to, in the form that a chart or a table takes."""
