"""Telling people: one digest for each job, sent from an outbox."""
