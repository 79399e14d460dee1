import devices
import pytest


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name != "cpu")) for name in devices.DEVICES],
)
def device(request):
    """Runs a module's tests on each device in turn."""
    with devices.using(devices.DEVICES[request.param]) as chosen:
        yield chosen
