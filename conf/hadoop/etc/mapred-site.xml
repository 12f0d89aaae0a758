<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>mapreduce.framework.name</name>
    <value>${env.SOFTCANOPY_HADOOP_MODE:-yarn}</value>
  </property>
  <property>
    <name>mapreduce.jobtracker.staging.root.dir</name>
    <value>${hadoop.tmp.dir}/staging</value>
  </property>

  <!-- Clients ask the history server once the application master has gone. -->
  <property>
    <name>mapreduce.jobhistory.address</name>
    <value>${env.SOFTCANOPY_HADOOP_PRIMARY}:10020</value>
  </property>

  <!-- The class archive works only if the jars lead the class path, and YARN puts them later. -->
  <property>
    <name>mapreduce.application.classpath</name>
    <value>$SOFTCANOPY_HADOOP_STATE/home/etc</value>
  </property>
  <!-- From Java 24 on, a thread does not inherit its parent's user. Without the name, Hadoop
       3.5.0 makes a job's output directory under YARN's own account (HADOOP-19906). -->
  <property>
    <name>yarn.app.mapreduce.am.admin-command-opts</name>
    <value>$SOFTCANOPY_HADOOP_JVM -DHADOOP_USER_NAME=$USER -cp $SOFTCANOPY_HADOOP_JARS/*:$CLASSPATH</value>
  </property>
  <property>
    <name>mapreduce.admin.map.child.java.opts</name>
    <value>$SOFTCANOPY_HADOOP_JVM -cp $SOFTCANOPY_HADOOP_JARS/*:$CLASSPATH</value>
  </property>
  <property>
    <name>mapreduce.admin.reduce.child.java.opts</name>
    <value>$SOFTCANOPY_HADOOP_JVM -cp $SOFTCANOPY_HADOOP_JARS/*:$CLASSPATH</value>
  </property>

  <!-- Small containers, and a sort buffer that is quick to allocate. As by default, a task
       would fit in the application master's. -->
  <property>
    <name>yarn.app.mapreduce.am.resource.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>yarn.app.mapreduce.am.command-opts</name>
    <value>-Xmx400m</value>
  </property>
  <property>
    <name>mapreduce.map.memory.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>mapreduce.reduce.memory.mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>mapreduce.task.io.sort.mb</name>
    <value>32</value>
  </property>

  <!-- A reducer that starts early only takes a core from the mappers. -->
  <property>
    <name>mapreduce.job.reduce.slowstart.completedmaps</name>
    <value>1.0</value>
  </property>
  <property>
    <name>mapreduce.map.speculative</name>
    <value>false</value>
  </property>
  <property>
    <name>mapreduce.reduce.speculative</name>
    <value>false</value>
  </property>

  <!-- One retry shows that retries work, and a broken job still fails soon. -->
  <property>
    <name>mapreduce.map.maxattempts</name>
    <value>2</value>
  </property>
  <property>
    <name>mapreduce.reduce.maxattempts</name>
    <value>2</value>
  </property>
  <property>
    <name>yarn.app.mapreduce.am.job.node-blacklisting.enable</name>
    <value>false</value>
  </property>

  <!-- Short jobs would spend most of their time waiting on the default intervals. -->
  <property>
    <name>yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms</name>
    <value>100</value>
  </property>
  <property>
    <name>mapreduce.client.progressmonitor.pollinterval</name>
    <value>100</value>
  </property>
  <property>
    <name>mapreduce.client.completion.pollinterval</name>
    <value>100</value>
  </property>

  <!-- The default asks for ten copies of each job file. -->
  <property>
    <name>mapreduce.client.submit.file.replication</name>
    <value>${env.SOFTCANOPY_HADOOP_REPLICAS}</value>
  </property>
</configuration>
