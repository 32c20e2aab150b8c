<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS opens each port on the first transport that can bind it. This transport precedes the
     one that rmw_fastrtps adds for all interfaces, so every port is bound to 127.0.0.1 only. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>loopback</transport_id>
        <type>UDPv4</type>
        <!-- Processes to search for: 32 robots exceed rmw_fastrtps's limit of 32. -->
        <maxInitialPeersRange>64</maxInitialPeersRange>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="loopback" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>loopback</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
  </profiles>
</dds>
