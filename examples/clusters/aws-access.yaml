# A CloudFormation template, deployed once before the first `ray up cluster.yaml`. See docs/aws.md.
AWSTemplateFormatVersion: "2010-09-09"
Description: Who may reach a nestfold cluster, and what its head may do

Parameters:
  SshFrom:
    Type: String
    Description: The addresses that may open SSH, such as 203.0.113.7/32 for one machine
    AllowedPattern: '(\d{1,3}\.){3}\d{1,3}/\d{1,2}'
    ConstraintDescription: must be an IPv4 address with a prefix length, such as 203.0.113.7/32
  ClusterName:
    Type: String
    Description: The cluster_name in cluster.yaml
    Default: nestfold

Resources:
  Nodes:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The nodes of a nestfold cluster
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 22, ToPort: 22, CidrIp: !Ref SshFrom}
  BetweenNodes:
    Type: AWS::EC2::SecurityGroupIngress
    Properties:
      GroupId: !GetAtt Nodes.GroupId
      SourceSecurityGroupId: !GetAtt Nodes.GroupId
      IpProtocol: "-1"

  HeadRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: start-and-end-workers
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListMachines  # AWS cannot limit this to some machines
                Effect: Allow
                Action: ec2:DescribeInstances
                Resource: "*"
              - Sid: StartOwnMachines
                Effect: Allow
                Action: ec2:RunInstances
                Resource: arn:aws:ec2:*:*:instance/*
                Condition:
                  StringEquals: {aws:RequestTag/ray-cluster-name: !Ref ClusterName}
              - Sid: UseTheirParts
                Effect: Allow
                Action: ec2:RunInstances
                Resource:
                  - !Sub arn:aws:ec2:*:*:security-group/${Nodes.GroupId}
                  - arn:aws:ec2:*:*:image/*
                  - arn:aws:ec2:*:*:key-pair/*
                  - arn:aws:ec2:*:*:network-interface/*
                  - arn:aws:ec2:*:*:spot-instances-request/*
                  - arn:aws:ec2:*:*:subnet/*
                  - arn:aws:ec2:*:*:volume/*
              - Sid: TagThemAsTheyStart
                Effect: Allow
                Action: ec2:CreateTags
                Resource: arn:aws:ec2:*:*:instance/*
                Condition:
                  StringEquals: {ec2:CreateAction: RunInstances}
              - Sid: TagAndEndOwnMachines
                Effect: Allow
                Action: [ec2:CreateTags, ec2:TerminateInstances]
                Resource: arn:aws:ec2:*:*:instance/*
                Condition:
                  StringEquals: {aws:ResourceTag/ray-cluster-name: !Ref ClusterName}
              - Sid: FirstSpotRequest  # an account's first one creates this role of AWS's own
                Effect: Allow
                Action: iam:CreateServiceLinkedRole
                Resource: arn:aws:iam::*:role/aws-service-role/spot.amazonaws.com/*
                Condition:
                  StringEquals: {iam:AWSServiceName: spot.amazonaws.com}
  HeadProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      InstanceProfileName: !Sub ${ClusterName}-head
      Roles: [!Ref HeadRole]

Outputs:
  SecurityGroupId:
    Description: For SecurityGroupIds in cluster.yaml
    Value: !GetAtt Nodes.GroupId
