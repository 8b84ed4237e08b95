import pytest

from ocl_dsl.autotune.remote import RemoteBench


@pytest.fixture
def timed(monkeypatch):
    """Fakes the clock, so that fewer programs are faster, and records each sample's grid."""
    grids = []

    def sample(self, job, batch):
        grids.append(job.grid[0])
        return job.grid[0] * 3e-3

    monkeypatch.setattr(RemoteBench, "sample", sample)
    return grids


@pytest.fixture
def tried(monkeypatch, timed):
    """Records the grid of each candidate that is run and checked."""
    grids, first_run = [], RemoteBench.first_run

    def record(self, job, data):
        grids.append(job.grid[0])
        return first_run(self, job, data)

    monkeypatch.setattr(RemoteBench, "first_run", record)
    return grids
