from agentflowd.host.load import MachineLoad


def test_a_container_has_only_its_quota_of_cores(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    load = MachineLoad(tmp_path)

    assert load.cores == 0.5
    assert load.idle_cores() == 0 and 0 <= load.idle_cores() <= 0.5


def test_no_core_is_idle_while_memory_is_short(tmp_path):
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text(f"{4 << 30}\n")
    (tmp_path / "memory.stat").write_text(f"anon {7 << 29}\nfile 0\n")
    load = MachineLoad(tmp_path)

    assert load.cores >= 1
    assert [load.idle_cores() for _ in range(100)] == [0] * 100
