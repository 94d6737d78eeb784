# CERN's lxplus. Untested on site.
image: /cvmfs/unpacked.cern.ch/registry.hub.docker.com/coffeateam/coffea-dask-almalinux9:latest
image_command: MY.SingularityImage
spool: true
proxy: true
ports: [10000, 10100]
commands:
  MY.JobFlavour: '"tomorrow"'
