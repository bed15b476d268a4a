"""`warpwatch doctor`."""

import os

from typer import Exit

from warpwatch_orchestrator.cli import endings, options


def doctor(as_json: options.AsJson = False) -> None:
    """Show this machine's environment, and what would limit measuring on it."""
    from warpwatch.errors import NoVerdict
    from warpwatch_orchestrator.report.machine import findings, print_machine
    from warpwatch_orchestrator.report.terminal import console
    from warpwatch_orchestrator.settings import read_settings
    from warpwatch_orchestrator.store.database import open_database, shown_url
    from warpwatch_workers.runner_process import RunnerProcess

    with endings.explained(as_json), RunnerProcess(os.environ) as runner:
        settings, store_faults = read_settings(), []
        try:
            with open_database(settings.database_url):
                pass
        except NoVerdict as error:
            store_faults.append(str(error))
        machine = runner.describe(probe=True)
    document = {
        "environments": machine["environments"],
        "store": shown_url(settings.database_url),
        "ray": settings.ray,
        "findings": [*findings(machine["environments"], machine["probes"]), *store_faults],
    }
    if as_json:
        endings.print_json(document)
    else:
        print_machine(console(), document)
    raise Exit(endings.NO_VERDICT if store_faults else endings.FINE)
