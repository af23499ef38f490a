"""The options that sbatch and srun share, and how those from several places add up."""

from lwj_slurm.options import Given

HONOURED = """begin,b= chdir,D= cpus-per-gpu= cpus-per-task,c= dependency,d= distribution,m= error,e=
    exclude,x= exclusive? export= gpu-bind= gpus,G= gpus-per-node= gpus-per-socket= gpus-per-task= gres=
    hold,H input,i= job-name,J= mem= mem-per-cpu= mem-per-gpu= mincpus= nice? nodelist,w= nodes,N= ntasks,n=
    ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= open-mode= output,o= overcommit,O priority= quiet,Q
    signal= tasks-per-node= time,t="""
# These choose among partitions, accounts and kinds of hardware, or tune what an instance does not have.
IGNORED = """account,A= acctg-freq= cluster-constraint= clusters,M= comment= constraint,C= contiguous
    core-spec,S= cores-per-socket= cpu-freq= delay-boot= extra= extra-node-info,B= gpu-freq= gres-flags= hint=
    licenses,L= mail-type= mail-user= mcs-label= mem-bind= network= no-kill,k? ntasks-per-core=
    oversubscribe,s partition,p= power= prefer= profile= propagate? qos,q= reservation= sockets-per-node=
    spread-job switches= thread-spec= threads-per-core= time-min= tmp= use-min-nodes verbose,v wckey="""
REFUSED = {
    "bb= bbf=": "copy the files in the script",
    "container= container-id=": "run the container's own command",
    "deadline=": "use --time",
    "gid= uid=": "an instance runs its owner's jobs only",
    "nodefile,F= reboot": "leave it out",
    "tres-per-task= tres-bind=": "use --cpus-per-task and --gpus-per-task",
}

_SYNONYMS = {"tasks-per-node": "ntasks-per-node"}
# Giving one of a group takes back the others.
_RIVALS = (
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"requeue", "no-requeue"},
    {"cpus-per-task", "cpus-per-gpu"},
)


def merged(*sources: Given) -> Given:
    """Later options override earlier ones."""
    given = Given()
    for source in sources:
        for spelt, value in source.items():
            name = _SYNONYMS.get(spelt, spelt)
            for rival in next((group for group in _RIVALS if name in group), ()):
                given.pop(rival, None)
            given[name] = value
    return given
