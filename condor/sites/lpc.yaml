# Fermilab's LPC, as lpcjobqueue uses it. Its nodes have no shared file system.
image: /cvmfs/unpacked.cern.ch/registry.hub.docker.com/coffeateam/coffea-dask-almalinux9:latest
image_command: MY.ApptainerImage
spool: true
proxy: true
ports: [10000, 10100]
shared_files: false
