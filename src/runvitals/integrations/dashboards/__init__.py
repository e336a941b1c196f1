"""The dashboards that figures can be exported to. Each module has an `InLoop` and an `OwnRun`."""
