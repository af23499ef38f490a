"""What a rank owns, given its flags, its environment, its cgroup and its driver."""

import codecs
import json
import os
from types import SimpleNamespace

import pytest

from lwj.errors import LwjError
from lwj.gpus import drivers, kfd
from lwj.gpus.masks import gpu_variables, mask_vendor, visible_gpus
from lwj.host import cgroups
from lwj.resource.inventory import Gpu
from lwj_broker.core.config import Config
from lwj_broker.resource import discovery, script
from lwj_broker.sched.request import ResourceRequest
from lwj_broker.sched.scheduler import Scheduler

G = 1 << 30
CVD, ROCR, HIP = (f"{maker}_VISIBLE_DEVICES" for maker in ("CUDA", "ROCR", "HIP"))
GPUS = [Gpu(str(number), 16 * G, "T4", f"GPU-{number}abc") for number in range(4)]


@pytest.fixture
def discover(monkeypatch, tmp_path):
    def discover(environ=(), found=GPUS, local=(0, 1), **given):
        monkeypatch.setattr(os, "environ", dict(environ))
        monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8, 16)))
        monkeypatch.setattr(os, "cpu_count", lambda: 16)
        monkeypatch.setattr(drivers, "vendor", lambda: "nvidia" if found else None)
        monkeypatch.setattr(
            drivers, "start", lambda: SimpleNamespace(gpus=found, computing_pids=lambda _: [])
        )
        monkeypatch.setattr(Config, "lock_dir", str(tmp_path))
        return discovery.discover(
            Config(given, runtime_dir=str(tmp_path), local_rank=local[0], local_size=local[1])
        )

    monkeypatch.setattr(cgroups, "cpu_limit", lambda: None)
    monkeypatch.setattr(cgroups, "memory_limit", lambda: None)
    return discover


def names(inventory):
    return ",".join(gpu.name for gpu in inventory.gpus)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("environ", "options", "expected", "is_locked"),
    [
        ({}, {}, "0,1,2,3", True),
        ({}, {"gpus": 6, "found": ()}, "0,1,2,3,4,5", False),
        ({}, {"fake_gpus": 2}, "fake-0,fake-1", False),
        ({}, {"local": (1, 3)}, "2", True),
        ({}, {"local": (4, 5)}, "", False),
        ({CVD: "3, 1,1"}, {}, "3,1", True),
        ({CVD: "1,-1,2"}, {}, "1", True),
        ({CVD: "GPU-2a,2"}, {}, "GPU-2a", True),
        ({CVD: "9"}, {}, "", False),
        ({CVD: "NoDevFiles"}, {"found": []}, "", False),
        ({CVD: "4,5,6"}, {"found": []}, "4,5,6", False),
        ({CVD: "1,2,3"}, {"gpus": 2}, "1,2", True),
        ({CVD: "1,2,3"}, {"gpus": 1, "local": (1, 2)}, "3", True),
        ({CVD: "1"}, {"default": True}, "0,1,2,3", True),
        ({ROCR: "4,5,6", HIP: "2"}, {"found": []}, "6", False),
        ({"SLURM_JOB_ID": "7"}, {}, "", False),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1,3"}, {"gpus": 2}, "1,3", False),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "2,3"}, {"found": GPUS[:2]}, "0,1", False),
        ({"SLURM_JOB_ID": "7", "SLURM_JOB_GPUS": "1,3", "SLURM_STEP_ID": "0"}, {}, "", False),
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_GPUS": "2", "SLURM_STEP_ID": "0"}, {}, "2", False),
        ({"PBS_JOBID": "7"}, {}, "0,1,2,3", True),
        ({"PBS_JOBID": "7"}, {"gpus": 2}, "0,1", True),
        ({"PBS_JOBID": "7", CVD: ""}, {}, "", False),
        ({"SLURM_JOB_ID": "7", CVD: "2,3", ROCR: "2,3"}, {"default": True}, "2,3", False),
        ({"LWJ_SHARE": "1000:1:nvidia:1000///2,1000///3", CVD: "0,1,2,3"}, {}, "2,3", False),
        ({"LWJ_SHARE": "1000:1:nvidia:1000///2,1000///3", CVD: "3"}, {}, "3", False),
        ({"LWJ_SHARE": "1000:1:nvidia:"}, {"found": []}, "", False),
    ],
)
def test_the_gpu_inventory(discover, environ, options, expected, is_locked):
    inventory = discover(environ, **options)
    assert (names(inventory), inventory.has_real_gpus, inventory.placeholders) == (
        expected,
        is_locked,
        False,
    )


def test_placeholders_need_no_driver_and_no_inventory(discover):
    assert discover(found=[]).placeholders
    assert discover({CVD: "0"}, found=[], default=True).placeholders
    assert not discover(found=[], gpus=0).placeholders


@pytest.mark.parametrize(
    "environ", [{CVD: "4,5"}, {CVD: ""}, {"SLURM_JOB_ID": "7"}, {"LWJ_SHARE": "1:1:amd:1000///0"}]
)
def test_declaring_more_gpus_than_were_granted_is_refused(discover, environ):
    with pytest.raises(LwjError, match="--gpus 3 is more than"):
        discover(environ, gpus=3)


def test_cores_and_memory_follow_the_grant_and_are_divided(discover):
    assert discover().cores == 8
    slurm = {"SLURM_JOB_ID": "7", "SLURM_CPUS_ON_NODE": "6", "SLURM_MEM_PER_CPU": "1024"}
    second = discover(slurm, local=(1, 2))
    assert (second.cores, second.mem, second.cpus) == (3, 3 * G, (12, 13, 14, 15))
    assert discover({"LSB_JOBID": "7", "LSB_MCPU_HOSTS": f"elsewhere 5 {os.uname().nodename} 3"}).cores == 3
    child = discover({"LWJ_SHARE": f"2500:{G}:nvidia:250/{4 * G}//1"})
    assert (child.cores, child.mem, child.gpus) == (2, G, (Gpu("1", 4 * G, "T4", share=250),))
    assert discover(slurm | {"SLURM_CPUS_ON_NODE": "12"}).cores == 8
    task = discover(slurm | {"SLURM_STEP_NUM_TASKS": "3", "SLURM_GPUS_ON_NODE": "3", CVD: "1"})
    assert (task.cores, task.mem) == (2, 2 * G)
    declared = discover(slurm, cores=64, mem=99 * G)
    assert (declared.cores, declared.mem) == (64, 99 * G)


V1 = {
    "proc/cgroup": "4:memory:/box/job\n2:cpu,cpuacct:/box\n0::/\n",
    "proc/mountinfo": "1 0 0:1 /box ROOT/mem rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 / ROOT/cpu rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n",
    "mem/memory.limit_in_bytes": str(2 * G),
    "mem/job/memory.limit_in_bytes": "9223372036854771712",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/box/cpu.cfs_quota_us": "250000",
    "cpu/box/cpu.cfs_period_us": "100000",
}
V2 = {
    "proc/cgroup": "0::/box/job\n",
    "proc/mountinfo": "1 0 0:1 / ROOT/all rw - cgroup2 cgroup2 rw\n",
    "all/box/memory.max": f"{2 * G}\n",
    "all/box/cpu.max": "max 100000\n",
    "all/box/job/memory.max": "max\n",
    "all/box/job/cpu.max": "250000 100000\n",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_under_a_cgroup_of_2g_two_jobs_of_1_5g_run_in_turn(discover, monkeypatch, tmp_path, files):
    monkeypatch.undo()
    write(tmp_path, {name: text.replace("ROOT", str(tmp_path)) for name, text in files.items()})
    real_groups = cgroups.groups
    monkeypatch.setattr(cgroups, "groups", lambda controller, _: real_groups(controller, tmp_path / "proc"))
    inventory = discover()
    assert (inventory.cores, inventory.mem) == (3, 2 * G)
    scheduler = Scheduler()
    scheduler.add_node(inventory)
    scheduler.enqueue([1, 2], ResourceRequest.of({"ntasks": 1, "opts.mem": 3 * G // 2}), 0)
    assert [job for job, _ in scheduler.schedule(0)] == [1]
    scheduler.release(1, 0)
    assert [job for job, _ in scheduler.schedule(0)] == [2]


def test_amd_gpus_are_those_that_can_be_opened(tmp_path):
    nodes = f"{kfd.KFD}/topology/nodes"
    files = {f"{nodes}/0/properties": "simd_count 0\n", "dev/kfd": "", "dev/dri/renderD129": ""}
    for node, minor in (2, 128), (10, 129):
        files[f"{nodes}/{node}/gpu_id"] = f"{minor}00\n"
        files[f"{nodes}/{node}/mem_banks/0/properties"] = f"size_in_bytes {64 * G}\n"
        files[f"{nodes}/{node}/properties"] = (
            f"simd_count 440\ngfx_target_version 90010\ndrm_render_minor {minor}\nunique_id {minor}\n"
        )
    write(
        tmp_path, files | {f"{kfd.KFD}/proc/41/vram_12900": "0\n", f"{kfd.KFD}/proc/42/vram_12900": "4096\n"}
    )
    driver = kfd.Driver(tmp_path)
    assert driver.gpus == [Gpu("0", 64 * G, "gfx90a", "GPU-0000000000000081")]
    assert driver.computing_pids(driver.gpus[0].uuid) == [42]
    (tmp_path / "dev/kfd").unlink()
    with pytest.raises(LwjError, match="cannot open /dev/kfd"):
        kfd.Driver(tmp_path)


RAPHAEL, STRIX_HALO, RADEON, MI300A = 100306, 110501, 110000, 90402


def amd_host(root, versions):
    write(root, {"dev/kfd": ""})
    for node, version in enumerate(versions, 1):
        properties = f"simd_count 4\ngfx_target_version {version}\ndrm_render_minor {node}\n"
        write(root, {f"{kfd.KFD}/topology/nodes/{node}/properties": properties, f"dev/dri/renderD{node}": ""})


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([RAPHAEL], {}),
        ([RAPHAEL, RADEON], {"1": "gfx1100"}),
        ([STRIX_HALO], {"0": "gfx1151"}),
        ([RADEON, STRIX_HALO, RADEON], {"0": "gfx1100", "2": "gfx1100"}),
        ([MI300A], {"0": "gfx942"}),
    ],
)
def test_an_integrated_gpu_is_left_out_but_keeps_its_number(tmp_path, versions, expected):
    amd_host(tmp_path, versions)
    assert {gpu.name: gpu.model for gpu in kfd.Driver(tmp_path).gpus} == expected


@pytest.mark.parametrize(
    ("version", "has_nvml", "nvidia_class", "expected"),
    [
        (RAPHAEL, True, None, "nvidia"),
        (RAPHAEL, False, None, None),
        (STRIX_HALO, True, "0x030200", "nvidia"),
        (RADEON, True, None, "amd"),
        (RADEON, True, "0x068000", "amd"),
        (RADEON, False, "0x030000", "amd"),
    ],
)
def test_the_vendor_before_nvidias_first_use(
    tmp_path, monkeypatch, version, has_nvml, nvidia_class, expected
):
    amd_host(tmp_path, [version])
    if nvidia_class:
        write(tmp_path / "sys/bus/pci/devices/0000:01:00.0", {"vendor": "0x10de\n", "class": nvidia_class})
    monkeypatch.setattr(drivers, "_load_nvml", lambda: has_nvml)
    assert drivers.detect(tmp_path) == expected


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [(["4", "5"], {HIP: "4,5"}), (["GPU-a"], {ROCR: "GPU-a"}), ([], {ROCR: "", HIP: "", CVD: ""})],
)
def test_on_amd_only_one_mask_names_gpus(gpus, expected):
    assert gpu_variables(gpus, "amd") == dict.fromkeys([ROCR, HIP, CVD]) | expected


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
@pytest.mark.parametrize("gpus", [(), ("5",), ("1", "0"), ("0", "1"), ("GPU-a", "7")])
def test_the_masks_leave_a_task_exactly_its_gpus(vendor, gpus):
    environ = {name: value for name, value in gpu_variables(gpus, vendor).items() if value is not None}
    assert mask_vendor(environ) == vendor
    assert visible_gpus(environ, vendor) == gpus


LISTING = {"name": "gpu", "addresses": ["0", "1"], "memory": ["16G", "40GiB"], "models": ["T4", "A100"]}
PRETTY = json.dumps(LISTING, indent=1)


@pytest.mark.parametrize(
    "output",
    [
        PRETTY.encode(),
        codecs.BOM_UTF8 + PRETTY.encode(),
        PRETTY.replace("\n", "\r\n\r\n").encode("utf-16"),
        f"# two GPUs\n\n{PRETTY}\n  // that is all\n".encode(),
    ],
)
def test_discovery_output_is_read_as_people_save_it(output):
    assert script.parse(output) == [Gpu("0", 16 * G, "T4"), Gpu("1", 40 * G, "A100")]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"name": "fpga"}, "'fpga'; it must be \"gpu\""),
        ({"addresses": [0, 1]}, "list of strings"),
        ({"addresses": ["0", "0"]}, "'0' is there 2 times"),
        ({"addresses": ["0,1", "2"]}, "'0,1' cannot stand in a mask"),
        ({"memory": ["16G"]}, "has 1 value; give 2"),
        ({"memory": ["16", "40"]}, "'16' is no size"),
        ({"model": []}, "did you mean models"),
    ],
)
def test_bad_discovery_output_is_refused_by_name(change, complaint):
    with pytest.raises(LwjError, match=complaint):
        script.parse(json.dumps(LISTING | change).encode())


@pytest.mark.parametrize("output", [b"", b"0,1", b"[]", b"[" * 100_000], ids=len)
def test_discovery_output_that_is_no_json_object_is_shown_the_form(output):
    with pytest.raises(LwjError, match="must print JSON such as"):
        script.parse(output)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("echo no GPUs >&2; exit 3", "status 3, saying 'no GPUs'"),
        ("yes", "killed, as happens after .* 1M of output"),
        ("#!/no/such/shell", "check its mode and its #! line"),
    ],
)
def test_a_script_that_fails_or_floods_is_refused(tmp_path, text, complaint):
    path = tmp_path / "discover"
    path.write_text(text + "\n")
    path.chmod(0o755)
    with pytest.raises(LwjError, match=complaint):
        script.list_gpus(str(path))
