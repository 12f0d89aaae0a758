<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>fs.defaultFS</name>
    <value>hdfs://${env.SOFTCANOPY_HADOOP_PRIMARY}:8020</value>
  </property>
  <property>
    <name>hadoop.tmp.dir</name>
    <value>${env.SOFTCANOPY_HADOOP_STATE}/data</value>
  </property>

  <!-- Daemons start together and poll for each other; clients give up soon. -->
  <property>
    <name>ipc.client.connect.retry.interval</name>
    <value>100</value>
  </property>
</configuration>
