<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>${env.SOFTCANOPY_HADOOP_PRIMARY}</value>
  </property>
  <property>
    <name>yarn.nodemanager.aux-services</name>
    <value>mapreduce_shuffle</value>
  </property>

  <!-- mrjob looks for task logs in $HADOOP_LOG_DIR/userlogs. -->
  <property>
    <name>yarn.nodemanager.log-dirs</name>
    <value>${env.SOFTCANOPY_HADOOP_STATE}/logs/userlogs</value>
  </property>
  <property>
    <name>yarn.nodemanager.log.retain-seconds</name>
    <value>604800</value>
  </property>

  <!-- Tasks find python3 and hadoop on the PATH that the cluster was started with. -->
  <property>
    <name>yarn.nodemanager.admin-env.PATH</name>
    <value>${env.PATH}</value>
  </property>

  <!-- Tasks inherit nothing else, so a job that fails to ship its code fails here too. -->
  <property>
    <name>yarn.nodemanager.env-whitelist</name>
    <value>JAVA_HOME,LANG,TZ,SOFTCANOPY_HADOOP_STATE,SOFTCANOPY_HADOOP_JARS,SOFTCANOPY_HADOOP_JVM,SOFTCANOPY_HADOOP_PRIMARY,SOFTCANOPY_HADOOP_REPLICAS</value>
  </property>

  <!-- Room for a few tasks. YARN's checks of physical and virtual memory keep their defaults. -->
  <property>
    <name>yarn.nodemanager.resource.memory-mb</name>
    <value>8192</value>
  </property>
  <property>
    <name>yarn.scheduler.minimum-allocation-mb</name>
    <value>128</value>
  </property>
  <property>
    <name>yarn.scheduler.maximum-allocation-mb</name>
    <value>8192</value>
  </property>

  <!-- By default a disk that is 90% full takes the only node out of service. -->
  <property>
    <name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name>
    <value>100</value>
  </property>

  <!-- Short jobs would spend most of their time waiting on the default intervals. -->
  <property>
    <name>yarn.resourcemanager.nodemanagers.heartbeat-interval-ms</name>
    <value>100</value>
  </property>
  <property>
    <name>yarn.client.application-client-protocol.poll-interval-ms</name>
    <value>50</value>
  </property>
  <property>
    <name>yarn.resourcemanager.connect.retry-interval.ms</name>
    <value>200</value>
  </property>
  <property>
    <name>yarn.resourcemanager.connect.max-wait.ms</name>
    <value>60000</value>
  </property>

  <!-- By default YARN waits ten minutes for a killed worker, and its jobs three more. -->
  <property>
    <name>yarn.nm.liveness-monitor.expiry-interval-ms</name>
    <value>30000</value>
  </property>
  <property>
    <name>yarn.client.nodemanager-connect.max-wait-ms</name>
    <value>3000</value>
  </property>
  <property>
    <name>yarn.client.nodemanager-connect.retry-interval-ms</name>
    <value>1000</value>
  </property>
</configuration>
