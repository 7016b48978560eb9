"""One job as a pod: its manifests, its states, and the record that it leaves."""
