"""Mail between boards: who the peers are, what is queued for them, and what their envelopes do here."""
