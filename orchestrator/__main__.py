from orchestrator.cli.main import script

raise SystemExit(script())
