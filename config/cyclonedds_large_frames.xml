<?xml version="1.0" encoding="UTF-8"?>
<!--
  Cyclone DDS sends frames over UDP, so the subscriber's socket must hold whole frames instead of 1 MiB.
  The kernel grants no more than net.core.rmem_max: see docs/setup.md.
-->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize max="64MiB"/>
    </Internal>
  </Domain>
</CycloneDDS>
