"""The methods of `ww.Client`, with one module for each subject."""
