"""Evaluate measurements with Great Expectations. Only the flow uses this module, because the import is slow."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

from parcelwalk.quality.evaluation import create_check_result
from parcelwalk.quality.metrics import Measurement
from parcelwalk.schemas.check_result import CheckResult

_LOCK = threading.Lock()
"""Great Expectations shares the active batch between threads, so one could otherwise validate another's frame."""


@cache
def _get_batch_definition() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("parcelwalk").add_dataframe_asset("metrics")
    return asset.add_batch_definition_whole_dataframe("metrics")


def _run_expectations(measurements: Sequence[Measurement]) -> dict[tuple[str, str], bool]:
    """Return the success of each (check name, `bounds` or `warning`), validated on a one-row frame of the metrics."""
    with _LOCK:
        definition = _get_batch_definition()
        import great_expectations as gx
        import pandas as pd

        expectations = [
            gx.expectations.ExpectColumnMaxToBeBetween(
                column=f"{measurement.check.name}:{limit_name}",
                min_value=minimum,
                max_value=maximum,
                description=measurement.check.description,
            )
            for measurement in measurements
            for limit_name, minimum, maximum in (
                ("bounds", measurement.check.minimum, measurement.check.maximum),
                ("warning", None, measurement.check.warn_above),
            )
            if minimum is not None or maximum is not None
        ]
        values = {measurement.check.name: measurement.value for measurement in measurements}
        frame = pd.DataFrame(
            {expectation.column: [values[expectation.column.rpartition(":")[0]]] for expectation in expectations}
        )
        batch = definition.get_batch(batch_parameters={"dataframe": frame})
        results = batch.validate(gx.ExpectationSuite(name=measurements[0].stage, expectations=expectations)).results
    success_by_limit = {}
    for result in results:
        name, _, limit_name = result.expectation_config.kwargs["column"].rpartition(":")
        if "observed_value" not in result.result:  # a crash, which Great Expectations reports as a failure
            raise RuntimeError(f"Great Expectations could not evaluate {name}: {result.exception_info}")
        success_by_limit[name, limit_name] = bool(result.success)
    return success_by_limit


def evaluate_checks(measurements: Sequence[Measurement]) -> list[CheckResult]:
    """Return the same results as `evaluation.evaluate_checks`, using an expectation suite built from `measurements`."""
    applicable_measurements = [measurement for measurement in measurements if measurement.value is not None]
    success_by_limit = _run_expectations(applicable_measurements) if applicable_measurements else {}
    return [
        create_check_result(
            measurement,
            is_within_bounds=success_by_limit.get((measurement.check.name, "bounds"), True),
            is_within_warning_threshold=success_by_limit.get((measurement.check.name, "warning"), True),
        )
        for measurement in measurements
    ]
