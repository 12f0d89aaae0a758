<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>dfs.replication</name>
    <value>${env.SOFTCANOPY_HADOOP_REPLICAS}</value>
  </property>

  <!-- Tiny blocks let a test cut a small file into several splits. -->
  <property>
    <name>dfs.namenode.fs-limits.min-block-size</name>
    <value>512</value>
  </property>

  <!-- Closing a file waits for the block report, by default in steps of 400 ms. -->
  <property>
    <name>dfs.client.block.write.locateFollowingBlock.initial.delay.ms</name>
    <value>10</value>
  </property>
  <property>
    <name>dfs.client.block.write.locateFollowingBlock.retries</name>
    <value>12</value>
  </property>

  <!-- The data are thrown away, so neither syncing nor scanning them pays. -->
  <property>
    <name>dfs.namenode.edits.noeditlogchannelflush</name>
    <value>true</value>
  </property>
  <property>
    <name>dfs.datanode.scan.period.hours</name>
    <value>-1</value>
  </property>
  <property>
    <name>dfs.namenode.resource.du.reserved</name>
    <value>0</value>
  </property>

  <!-- After kill-worker, clients avoid the lost data node, and writers need no spare one. -->
  <property>
    <name>dfs.namenode.stale.datanode.interval</name>
    <value>10000</value>
  </property>
  <property>
    <name>dfs.namenode.avoid.read.stale.datanode</name>
    <value>true</value>
  </property>
  <property>
    <name>dfs.namenode.avoid.write.stale.datanode</name>
    <value>true</value>
  </property>
  <property>
    <name>dfs.namenode.heartbeat.recheck-interval</name>
    <value>10000</value>
  </property>
  <property>
    <name>dfs.client.block.write.replace-datanode-on-failure.policy</name>
    <value>NEVER</value>
  </property>
</configuration>
