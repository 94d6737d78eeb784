# CERN's lxplus, as dask-lxplus uses it.
image: /cvmfs/unpacked.cern.ch/registry.hub.docker.com/coffeateam/coffea-dask-almalinux9:latest
image_command: MY.SingularityImage
spool: true
proxy: true
ports: [10000, 10100]
scheduler_ports: [8786, 8786]
commands:
  MY.JobFlavour: '"tomorrow"'
worker_commands:
  MY.IsDaskWorker: "true"
