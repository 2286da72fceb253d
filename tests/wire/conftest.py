import pytest

from tests.wire.support import WIRES


@pytest.fixture(params=WIRES)
def wire(request):
    return request.param
