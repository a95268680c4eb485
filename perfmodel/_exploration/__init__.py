"""Design-space exploration: sweeps, sensitivities and inverse questions. See docs/exploring.md."""
